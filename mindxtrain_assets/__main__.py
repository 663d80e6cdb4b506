from mindxtrain_assets.cli.app import main

main()
