from surg_perception.cli.main import main

main()
