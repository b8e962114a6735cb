from budget.cli import main

raise SystemExit(main())
