# The candidates for compare.yaml, which has those with the best mean overall rate on dev:
#   ./run.sh --config conf/tuning.yaml --stop_stage 11
# Every evolutionary candidate gets 10,000 evaluations.
methods:
  # The paper gives no first step size.
  es_sigma0.01: {method: es, sigma: 0.01}
  es_sigma0.03: {method: es, sigma: 0.03}
  es_sigma0.1: {method: es, sigma: 0.1}

  bp1: {method: bp, epochs: 10}
  bp2: {method: bp, epochs: 30, rate: 0.1}
  bp3: {method: bp, epochs: 100, rate: 0.1}
  bp4: {method: bp, epochs: 30, rate: 0.1, start: 0.3}
  bp5: {method: bp, epochs: 100, rate: 0.1, start: 0.3}
  bp6: {method: bp, epochs: 200, rate: 0.03, start: 0.3}

  ga1: {method: ga, generations: 9991, mutation: 0.001}
  ga2: {method: ga, generations: 9997, population: 4, mutation: 0.001, limit: 2, sigma: 8, bits: 4}
  ga3: {method: ga, generations: 9997, population: 4, mutation: 0.002, limit: 1, bits: 2}
  ga4: {method: ga, generations: 9997, population: 4, mutation: 0.001, limit: 2, sigma: 0.1, bits: 4}
  ga5: {method: ga, generations: 9997, population: 4, mutation: 0.002, limit: 4, sigma: 0.1, bits: 8}
  ga6: {method: ga, generations: 9997, population: 4, mutation: 0.001, limit: 2, sigma: 8, bits: 4, gray: true}

  es1: {method: es, tau: 0.1, sigma: 0.05, limit: 10, parents: 3, start: 0.3}
  es2: {method: es, tau: 0.1, sigma: 0.05, limit: 10, parents: 3, start: 0.3, beta: 0}
  es3: {method: es, tau: 0, sigma: 0.03, beta: 0}
  es4: {method: es, tau: 0, sigma: 0.05, limit: 10, beta: 0}
  es5: {method: es, tau: 0, sigma: 0.1, limit: 10, parents: 3, beta: 0}
  es6: {method: es, tau: 0.1, sigma: 0.1, limit: 10, parents: 10, population: 40, generations: 250, start: 0.3, beta: 0}

  cma1: {method: cma, sigma: 0.05, limit: 10}
  cma2: {method: cma, sigma: 0.1, limit: 10}
  cma3: {method: cma, sigma: 0.05, limit: 10, start: 0.3}
  cma4: {method: cma, sigma: 0.1, limit: 10, start: 0.3}
  cma5: {method: cma, sigma: 0.1, limit: 10, start: 0.3, population: 20, generations: 500}
  cma6: {method: cma, sigma: 0.1, limit: 10, start: 0.3, population: 40, generations: 250}
