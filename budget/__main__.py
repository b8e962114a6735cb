from budget.cli import program

program()
