# Every method of RESULTS.md. A key that is left out has the paper's value, as in paper.yaml.
seeds: [0, 1, 2]
methods:
  # Table 2
  bp: {method: bp}
  ga: {method: ga}
  es: {method: es}

  # Its GA breeds one child a generation and its ES ten, so each also gets the other's evaluations.
  ga_10k: {method: ga, generations: 9991}
  es_1k: {method: es, generations: 101}
  random: {method: random}

  # The best of tuning.yaml on AN4's dev set
  bp_tuned: {method: bp, epochs: 30, rate: 0.1, start: 0.3}
  ga_tuned: {method: ga, generations: 9997, population: 4, mutation: 0.001, limit: 2, sigma: 8, bits: 4}
  es_tuned: {method: es, tau: 0.1, sigma: 0.05, limit: 10, parents: 3, start: 0.3, beta: 0}
  cma_tuned: {method: cma, sigma: 0.05, limit: 10, start: 0.3}
