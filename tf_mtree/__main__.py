"""`python -m tf_mtree`."""

from tf_mtree.cli.main import main

main()
