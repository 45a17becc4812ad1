# No logger. The report still has the learning curves.
{}
