# TIP-X's terms (SuS-X supplement, K.1) and the size of the support set, with no label used.
# `python -m benchmarks.retrieval sets` makes the support sets.
caches: [work/caltech101.cache, work/dtd.cache, work/eurosat.cache, work/flowers102.cache, work/pets.cache]
shots: [0]
methods:
  text alone (cupl+e): cupl+e
  text + KL: {prompts: cupl+e, head: tipx, support: cupl-8, alpha: 0}
  text + affinity: {prompts: cupl+e, head: tipx, support: cupl-8, gamma: 0}
  TIP-X, 8 a class: {prompts: cupl+e, head: tipx, support: cupl-8}
  TIP-X, 1 a class: {prompts: cupl+e, head: tipx, support: cupl-1}
  TIP-X, 2 a class: {prompts: cupl+e, head: tipx, support: cupl-2}
  TIP-X, 4 a class: {prompts: cupl+e, head: tipx, support: cupl-4}
  TIP-X, 16 a class: {prompts: cupl+e, head: tipx, support: cupl-16}
  TIP-X, 8 a class, photo strategy: {prompts: cupl+e, head: tipx, support: photo-8}
  sieve + auto, 8 a class: {prompts: sieve, head: auto, support: cupl-8}
