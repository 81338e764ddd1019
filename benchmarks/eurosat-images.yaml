# The methods that need raw features or augmented views, on the EuroSAT images with 2 views of each shot.
caches: [work/es.cache]
shots: [1, 4, 16]
seeds: [1, 2, 3]
methods:
  photo: {prompts: photo, model: ViT-B-32}
  dn: {prompts: dn, model: ViT-B-32}
  cupl+e: {prompts: cupl+e, model: ViT-B-32}
  cupl+e + tip: {prompts: cupl+e, head: tip, model: ViT-B-32}
  cupl+e + tip-f: {prompts: cupl+e, head: tip-f, model: ViT-B-32}
  cupl+e + ape: {prompts: cupl+e, head: ape, model: ViT-B-32}
  cupl+e + ape-t: {prompts: cupl+e, head: ape-t, model: ViT-B-32}
  cupl+e + clip-adapter: {prompts: cupl+e, head: clip-adapter, model: ViT-B-32}
  sieve + auto: {prompts: sieve, head: auto, model: ViT-B-32}
