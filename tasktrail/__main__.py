from tasktrail.adapters.cli.main import main

main()
