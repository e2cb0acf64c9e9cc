"""`python -m conefold` is the command line."""

from conefold.cli import main

if __name__ == "__main__":
    main()
