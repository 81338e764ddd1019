# The five-set protocol, for every method. `python -m benchmarks.prepare` makes the caches.
caches: [work/caltech101.cache, work/dtd.cache, work/eurosat.cache, work/flowers102.cache, work/pets.cache]
shots: [1, 4, 16]
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
methods:
  photo: photo
  ensemble: ensemble
  openai80: openai80
  cupl: cupl
  cupl+e: cupl+e
  dclip: dclip
  library: library
  library + unlabelled, no labels: {prompts: library, shots: 0, head: auto, unlabelled: train}
  proapo: proapo
  sieve, templates only: {prompts: sieve, without: [descriptions, synonyms]}
  sieve: sieve
  cupl+e + tip: cupl+e + tip
  cupl+e + tipx: cupl+e + tipx
  cupl+e + ape: cupl+e + ape
  cupl+e + gda: cupl+e + gda
  cupl+e + proker: cupl+e + proker
  proapo + tipx: proapo + tipx
  sieve + auto: sieve + auto
  sieve + auto + unlabelled: {prompts: sieve, head: auto, unlabelled: train}
