from rgsn.cli.main import main

raise SystemExit(main())
