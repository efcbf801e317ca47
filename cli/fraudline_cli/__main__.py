from fraudline_cli.main import main

main()
