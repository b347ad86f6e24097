import numpy as np


class Dice:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def upto(self, most, least=0):
        return int(self.rng.integers(least, most + 1))

    def chance(self, share):
        return self.rng.random() < share
