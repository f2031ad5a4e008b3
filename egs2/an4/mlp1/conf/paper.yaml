# The paper's Table 2. These values are also each method's defaults.
codewords: 64
hidden: 36
methods:
  bp: {method: bp, epochs: 1000, desired_error: 0.001, rate: 0.7}
  ga: {method: ga, generations: 1000, population: 10, crossover: 0.7, elitism: 0.9, mutation: 0.01}
  es: {method: es, generations: 1000, parents: 1, population: 10}
