# ProAPO's ablations (supplement G, H and L), and sieve's, at one shot.
caches: [work/caltech101.cache, work/dtd.cache, work/eurosat.cache, work/flowers102.cache, work/pets.cache]
shots: [1]
seeds: [1, 2, 3, 4]
methods:
  proapo: proapo
  no add: {prompts: proapo, without: [add]}
  no delete: {prompts: proapo, without: [delete]}
  no replace: {prompts: proapo, without: [replace]}
  no crossover: {prompts: proapo, without: [crossover]}
  no mutation: {prompts: proapo, without: [mutation]}
  no prompt sampling: {prompts: proapo, without: [prompt-sampling]}
  no group sampling (all classes): {prompts: proapo, groups: all}
  random groups: {prompts: proapo, groups: random}
  best groups: {prompts: proapo, groups: best}
  k-means groups: {prompts: proapo, groups: kmeans}
  accuracy alone: {prompts: proapo, score: accuracy}
  entropy alone: {prompts: proapo, score: cross-entropy}
  no domains: {prompts: proapo, without: [domains]}
  no synonyms: {prompts: proapo, without: [synonyms]}
  templates only (ATO): {prompts: proapo, without: [descriptions, synonyms]}
  upper bound, 16 test shots: {prompts: proapo, oracle: true, shots: 16}
  sieve: sieve
  sieve, no weights: {prompts: sieve, without: [weights]}
  sieve, 8 prompts a class: {prompts: sieve, keep: 8}
