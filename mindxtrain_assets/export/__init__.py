"""What exported configs name. It keeps this import path for their sake."""
