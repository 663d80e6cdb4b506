"""`mindxtrain gateway`: one address in front of the champion, its canary and a teacher."""
