# For the seven utterances of mini_an4: it runs every method, and its rates mean nothing.
codewords: 8
hidden: 4
min_segments: 1
seeds: [0]
methods:
  bp: {method: bp, epochs: 50}
  ga: {method: ga, generations: 50}
  es: {method: es, generations: 50}
  cma: {method: cma, generations: 50}
  random: {method: random, generations: 50}
