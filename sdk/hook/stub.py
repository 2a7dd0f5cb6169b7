"""What a CLI runs, with `python -I -S`. Python compiles a script at every run, but caches an import."""

import sys

if __name__ == "__main__":
    sys.path.append(__file__.rpartition("/")[0])
    from handover import main  # type: ignore[import-not-found]

    main()
