from dormouse.cli.main import main

main()
