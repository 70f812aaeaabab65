"""`python -m retinue.cli`, by which the local stack starts its roles."""

from retinue.cli.main import main

main()
