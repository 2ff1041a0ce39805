"""``python -m flimfuse``."""

from flimfuse.cli import main

if __name__ == "__main__":
    main()
