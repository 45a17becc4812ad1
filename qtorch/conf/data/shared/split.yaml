path: null  # The file or folder of examples.
test_path: null  # If given, the whole test set.
classes: null  # The labels to keep, such as [0,1]. Of two, score is the probability of the second.
positive: null  # Of two classes, the one that score refers to. Needed if their names have no evident order.
balance: null  # Whether each class has the same total weight in the loss. Null is true if events have weights.
validation_fraction: 0.15  # The share of the rows of `path`, in each class alike.
test_fraction: 0.2
train_size: null  # Train on exactly this many examples. A smaller set is part of a larger one.
validation_size: 10000  # At most.
test_size: null  # At most.
batch_size: 128  # Over all processes. Null takes the whole training set.
split_seed: 0  # Apart from `seed`, so that all runs share one test set. '${seed}' varies it.
