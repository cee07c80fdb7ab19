"""``python -m brainlm``."""

from brainlm.cli.main import main

main()
