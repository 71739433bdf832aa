"""A `Fit` or `GroupFits` as a document. Lone floats are arrays too, so that every bit returns."""

import numpy as np

from fastols.result.fit import Fit
from fastols.result.groupfits import GroupFits
from fastols.result.member import Member
from fastols.result.robust import KINDS, Covariance
from fastols.result.sample import Sample
from fastols.solve.coding import Coding
from fastols.solve.normal import Normal
from fastols.solve.solution import Convergence, Curvature, Effects, Penalty, Solution
from fastols.solve.stack import Stack
from fastols.state.groups import Groups
from fastols.storage.models import Record, read_levels, read_model, write_levels, write_model
from fastols.storage.node import Node


def write_fit(fit: Fit) -> Record:
    solution = fit._solution
    return _write_common(fit, solution.penalty) | {
        "method": solution.method,
        "coefficients": solution.coefficients,
        "blank": solution.blank,
        "unidentified": solution.unidentified,
        "rank": int(solution.rank),
        "ssr": solution.ssr,
        "tss": solution.tss,
        "centred": bool(solution.centred),
        "notes": solution.notes,
        "curvature": solution.curvature and _write_curvature(solution.curvature),
        "convergence": solution.convergence and _write_convergence(solution.convergence),
        "effects": solution.effects and _write_effects(solution.effects),
        "probe": fit._probe if isinstance(fit, Member) else None,
    }


def read_fit(node: Node) -> Fit:
    coding = _read_coding(node["design"])
    size, targets = coding.size, coding.model.targets
    solution = Solution(
        method=node["method"].text(),
        coefficients=node["coefficients"].floats(targets, 2, size),
        blank=node["blank"].array(bool, size),
        unidentified=node["unidentified"].array(bool, size),
        rank=node["rank"].integer(0, size),
        ssr=node["ssr"].floats(targets),
        tss=node["tss"].floats(targets),
        centred=node["centred"].flag(),
        curvature=node["curvature"].optional(_read_curvature, size),
        notes=node["notes"].texts(),
        penalty=node["penalty"].optional(_read_penalty),
        convergence=node["convergence"].optional(_read_convergence),
        effects=_read_effects(node["effects"], coding) if coding.model.absorbed else None,
    )
    robust = node["robust"].optional(_read_robust, coding, 1)
    parts = coding, solution, _read_sample(node["sample"], coding, 1), robust
    probe = node["probe"].optional(Node.floats, 1, 1, 2, size)
    return Fit(*parts) if probe is None else Member(*parts, probe)


def write_group_fits(fits: GroupFits) -> Record:
    normal, stack = fits._normal, fits._stack
    return _write_common(fits, fits._penalty) | {
        "levels": write_levels(fits._groups.levels.values()),
        "keys": fits._groups.codes,
        "ungrouped": fits.n_ungrouped,
        "origin": normal.origin,
        "sums": normal.sums,
        "spread": normal.spread,
        "norms": normal.norms,
        "tiny": normal.tiny,
        "float32": normal.coarse.astype(bool),
        "coefficients": stack.coefficients,
        "unit_errors": stack.errors,
        "unidentified": stack.unidentified,
        "rank": stack.rank.astype(np.int64),
        "ssr": stack.ssr,
    }


def read_group_fits(node: Node) -> GroupFits:
    coding = _read_coding(node["design"])
    levels = read_levels(node["levels"], coding.model.by)
    codes = node["keys"].keys([len(column) for column in levels.values()])
    node.require(codes.size, "has no groups")
    count, size, targets = len(codes), coding.size, coding.model.targets
    m = size + targets
    normal = Normal(
        origin=node["origin"].floats(count, m),
        sums=node["sums"].floats(count, 2, m * (m + 1) // 2),
        size=size,
        intercept=coding.model.intercept,
        spread=node["spread"].floats(count, m),
        norms=node["norms"].floats(count, m),
        tiny=node["tiny"].integers(count, below=m),
        coarse=node["float32"].array(bool, m).astype(np.uint8),
    )
    stack = Stack(
        coefficients=node["coefficients"].floats(count, targets, 2, size),
        errors=node["unit_errors"].floats(count, size),
        unidentified=node["unidentified"].array(bool, count, size),
        rank=node["rank"].integers(count, below=size + 1),
        ssr=node["ssr"].floats(count, targets),
    )
    return GroupFits(
        coding,
        Groups(levels, codes),
        normal,
        stack,
        _read_sample(node["sample"], coding, count),
        node["ungrouped"].integer(),
        node["penalty"].optional(_read_penalty),
        node["robust"].optional(_read_robust, coding, count),
    )


def _write_common(result: Fit | GroupFits, penalty: Penalty | None) -> Record:
    coding, sample, robust = result._coding, result._sample, result._robust
    return {
        "design": {
            "model": write_model(coding.model),
            "levels": write_levels(coding.levels.values()),
            "inputs": None if coding.inputs == coding.model.inputs else coding.inputs,
            "names": None if coding.model.formula is None else coding.names,
        },
        "sample": {
            "nobs": sample.nobs,
            "log_weight": sample.log_weight,
            "dropped": sample.dropped,
            "weighted": sample.weighted,
        },
        "penalty": penalty
        and {"ridge": np.array(penalty.ridge, float), "standardize": bool(penalty.standardize)},
        "robust": robust
        and {
            "kind": robust.kind,
            "middle": robust.middle,
            "df": robust.df,
            "clusters": robust.clusters,
            "counts": None if robust.counts is None else robust.counts.astype(np.int64),
        },
    }


def _read_coding(node: Node) -> Coding:
    model = read_model(node["model"])
    levels = read_levels(node["levels"], model.factors)
    node["levels"].require(all(map(len, levels.values())), "has a factor with no labels")
    coding = Coding(model, levels, inputs=node["inputs"].optional(Node.texts))
    if model.formula is not None:
        node["names"].require(node["names"].texts() == coding.names, "are not the model's")
    return coding


def _read_sample(node: Node, coding: Coding, count: int) -> Sample:
    nobs = node["nobs"].floats(count)
    node["nobs"].require(((nobs >= 0) & np.isfinite(nobs)).all(), "is not of counts")
    return Sample(
        nobs=nobs,
        log_weight=node["log_weight"].floats(count),
        dropped=node["dropped"].optional(Node.floats, count, len(coding.inputs) + 1),
        weighted=node["weighted"].flag(),
    )


def _read_penalty(node: Node) -> Penalty:
    return Penalty(node["ridge"].number(), node["standardize"].flag())


def _read_robust(node: Node, coding: Coding, count: int) -> Covariance:
    clusters = node["clusters"].texts()
    return Covariance(
        kind=node["kind"].choice(KINDS),
        middle=node["middle"].floats(count, coding.model.targets, coding.size, coding.size),
        df=node["df"].floats(count),
        clusters=clusters,
        counts=node["counts"].optional(Node.integers, count, len(clusters)),
    )


def _write_convergence(convergence: Convergence) -> Record:
    passes, gradient, proven = convergence
    return {"passes": int(passes), "gradient": np.array(gradient, float), "proven": proven}


def _read_convergence(node: Node) -> Convergence:
    proven = "proven" in node.of(dict) and node["proven"].flag()
    return Convergence(node["passes"].integer(), node["gradient"].number(), proven)


def _write_curvature(curvature: Curvature) -> Record:
    return {
        "origin": curvature.origin,
        "upper": curvature.upper,
        "kept": curvature.kept.astype(bool),
        "spread": curvature.spread,
        "whitener": curvature.whitener,
    }


def _read_curvature(node: Node, size: int) -> Curvature:
    # NumPy's order of summing follows the order in memory, so that is kept.
    return Curvature(
        origin=node["origin"].floats(size),
        upper=node["upper"].array(np.float64, size, size, any_order=True),
        kept=node["kept"].array(bool, size),
        spread=node["spread"].floats(size),
        inverse=node["whitener"].array(np.float64, size, size + 1, any_order=True),
    )


def _write_effects(effects: Effects) -> Record:
    return {
        "levels": write_levels(effects.levels),
        "means": effects.means,
        "parts": [parts.astype(np.int64) for parts in effects.parts],
        "origin": effects.origin,
        "tss": effects.tss,
        "nested": effects.nested,
        "singletons": int(effects.singletons),
        "singleton_log_weight": np.array(effects.log_weight, float),
    }


def _read_effects(node: Node, coding: Coding) -> Effects:
    names, targets = coding.model.absorbed, coding.model.targets
    levels = tuple(read_levels(node["levels"], names).values())
    node["levels"].require(all(map(len, levels)), "has a factor with no labels")
    m, means, parts = coding.size + targets, node["means"], node["parts"]
    return Effects(
        levels=levels,
        means=tuple(a.floats(m, len(f)) for a, f in zip(means.items(), levels, strict=True)),
        parts=tuple(a.integers(len(f)) for a, f in zip(parts.items(), levels, strict=True)),
        origin=node["origin"].floats(m),
        tss=node["tss"].floats(targets),
        nested=tuple(
            (inner.choice(names), outer.choice(names))
            for inner, outer in (pair.items(2) for pair in node["nested"].items())
        ),
        singletons=node["singletons"].integer(),
        log_weight=node["singleton_log_weight"].number(),
    )
