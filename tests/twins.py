"""Plain, obviously right twins of the fast paths. Tests compare them, and benchmarks time them."""

import torch
import torch.nn.functional as F


def class_vectors(pool, mix):
    rows = []
    for c in range(len(pool.names)):
        templates = F.normalize(mix.templates[c].double() @ pool.templates[c].double(), dim=0)
        rows.append(pool.wording.template_weight * templates + mix.texts[c].double() @ pool.texts[c].double())
    return F.normalize(torch.stack(rows), dim=1)


def attributes(vectors, shots, scale, offsets=0):
    """What a batch says of one candidate."""
    logits = scale * shots.vectors.to(vectors.dtype) @ vectors.T + offsets
    own = F.one_hot(shots.labels, len(vectors)).bool()
    true = logits[own]
    margin = true - logits.masked_fill(own, -torch.inf).amax(1)
    return {
        "class_vectors": vectors,
        "logits": logits,
        "log_prob": logits.log_softmax(1)[own],
        "margin": margin,
        "correct": margin > 0,
        "rank": (logits >= true[:, None]).sum(1),
    }


def divergences(queries, support, text):
    """M_ij = KL(p_i ‖ q_j)"""
    log_p, log_q = ((x.double() @ text.double().T / 0.5).log_softmax(1) for x in (queries, support))
    return (log_p.exp() * log_p).sum(1, keepdim=True) - log_p.exp() @ log_q.T


def psi(queries, support, text):
    """ψ(−M), with its ranges taken from the pairs of different support images."""
    different = ~torch.eye(len(support), dtype=torch.bool, device=support.device)
    m, a = divergences(support, support, text)[different], (support @ support.T)[different]
    return -(a.min() + (divergences(queries, support, text) - m.min()) * (a.max() - a.min()) / (m.max() - m.min()))


def tipx_terms(queries, support, labels, text, beta, own=None):
    """The two terms, as the mean over each class's available images times the mean class size."""
    one_hot = F.one_hot(labels, len(text)).double()
    available = torch.ones(len(queries), len(support), dtype=torch.float64, device=support.device)
    if own is not None:
        available[torch.arange(len(own)), own] = 0
    pairs = torch.exp(-beta * (1 - queries.double() @ support.double().T)), psi(queries, support, text)
    return [len(support) / len(text) * ((x * available) @ one_hot) / (available @ one_hot) for x in pairs]


def direct_grid(queries, truth, support, labels, text, scale, alphas, betas, gammas):
    """Right answers at each (α, β, γ), recomputing the products for each (α, β). Classes are of equal size."""
    one_hot, signatures = F.one_hot(labels, len(text)).float(), psi(queries, support, text).float()
    right = torch.zeros(len(alphas), len(betas), len(gammas), dtype=torch.long)
    for a, alpha in enumerate(alphas):
        for b, beta in enumerate(betas):
            text_logits = scale * queries @ text.T
            affinity = torch.exp(-beta * (1 - queries @ support.T)) @ one_hot
            divergence = signatures @ one_hot
            for g, gamma in enumerate(gammas):
                right[a, b, g] = ((text_logits + alpha * affinity + gamma * divergence).argmax(1) == truth).sum()
    return right
