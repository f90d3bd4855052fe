"""`python -m cropglass` is the `cropglass` command."""

from cropglass.cli import main

if __name__ == "__main__":
    main()
