from padcli.cli import main

main()
