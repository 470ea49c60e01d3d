"""`setup`: from a project's folder to an environment in which it runs. `session.set_up` takes the steps in order."""
