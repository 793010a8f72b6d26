"""`python -m glmjax` is the command."""

from glmjax.cli import main

if __name__ == "__main__":
    main()
