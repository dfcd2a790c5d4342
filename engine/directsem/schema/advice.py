"""What each warning means for the reader, and what to do about it."""

from typing import Literal

Severity = Literal["untrustworthy", "check", "info"]
SEVERITIES: tuple[Severity, ...] = ("untrustworthy", "check", "info")
USUAL: tuple[Severity, str] = ("check", "Settle this before you report the results.")
"""For a code that is not listed."""

_STEPS: dict[Severity, dict[str, str]] = {
    "untrustworthy": {
        "unidentified": "Change the model, and check it again.",
        "improper_solution": "Do not report these estimates. Look for mistyped cells, for factors with two "
        "items and for factors that are nearly the same, and fit again.",
        "invalid_instruments": "Take those instruments off the list, or leave 'instruments' out.",
        "unstable_loop": "Do not report the loop's effects. Check the variables that identify its paths.",
        "instruments_span_rows": 'Use "instruments": "sums", or collect more rows.',
        "weak_block": "Do not interpret that factor's loadings or paths from this fit.",
        "no_companion": "Report no tests from this fit.",
        "few_nodes": "Do not report these estimates until a simpler model settles.",
        "no_fit_at_step": "Fit that step's model alone, to see which part of it fails.",
    },
    "check": {
        "configural_rejected": "Fit the model in each group or wave alone, and read its modification "
        "indices. Every later step takes this one as right.",
        "model_rejected": "Read the residual correlations, and change the model only where theory agrees. "
        "For a plain factor model of one group, 'cutoffs' shows how large the misfit is.",
        "structure_rejected": (
            "Add the omitted paths that theory allows, and see whether your conclusions hold."
        ),
        "level_rejected": "Read the residual correlations between clusters, and revise that level.",
        "unsplit_variable": "To tell the two effects apart, use those variables at level 2 as well.",
        "probe_outside_data": "Give values in those units, or leave 'probe' out.",
        "gaps_not_random": "Fit by full information ('ml', or with products 'lms'), or impute the cells.",
        "one_plausible_value": "Fit again with that line.",
        "bunched_items": "Fit again with that line, and trust the interaction only if it stays.",
        "factors_not_normal": "Fit with that estimator too, and trust only the conclusions that both share.",
        "omitted_squares": "Report the interaction both with and without the squares.",
        "no_overall_fit": "Judge the model by Browne's test and by the tests of its equations.",
        "not_invariant": "Read the wording of those items. If it explains the difference, run again with "
        "that 'group_partial', and report it as found in these data.",
        "reversed_factor": "To have it run the other way, put one of those items first.",
        "unusual_cases": "Look those rows up in the data, and correct any mistake. If you filter one out, "
        "report the results with and without it.",
        "paths_differ": 'Fit with "estimator": "ml" too, and trust only the conclusions that both share.',
        "overidentification_rejected": "Start with those items when you revise the model.",
        "omitted_covariance": "Fit again with that change, and see whether your conclusions hold.",
        "weak_instruments": "Rely on the intervals, not on the estimates.",
        "weak_scaling_indicator": "Fit again in that order, and compare the intervals.",
        "repeated_item": "Correct the list of items.",
        "two_fixed_loadings": "Keep both only if you mean them to be equal.",
        "ordinal_predictor": "Decide which of the two you mean.",
        "binary_outcome": "Say in your report which model you used.",
        "sparse_table": "Fit again after that change, and compare.",
        "smoothed_moments": "Look for items that repeat one another, rare categories and large gaps.",
        "few_clusters": "Treat p-values near your threshold as undecided.",
        "rows_dropped": "Compare the rows that were left out with the rest, or set 'missing'.",
        "failed_draws": "Simplify the model, or compare with robust errors.",
        "failed_permutations": "Merge rare categories, or rely on the difference tests.",
        "active_bound": "Fit without the limit too, to see how far the data are from it.",
        "no_variances": 'For variances and standardised values, use "estimator": "ml".',
        "not_computed": "Look for columns that are nearly collinear.",
        "shrunk_estimates": "Report these estimates without their tests.",
        "failed_replications": "Simulate a larger N, or a simpler model.",
        "improper_replications": "Simulate a larger N to see where they become rare.",
        "different_variables": "Give every model the same variables, with unwanted paths fixed at 0.",
    },
    "info": {
        "outlying_cases": "Look those rows up in the data. Being unusual is no reason to remove a row.",
        "unequal_errors": "Report this. Comparing the factors' means and paths does not need equal errors.",
        "many_routes": "Write the effects that you need as := lines.",
        "equivalent_models": "Choose between them by theory or by the study's design.",
        "common_rows": "Report this N for every model.",
        "merged_categories": "Mention the merging in your report.",
        "binary_items": "Report the scalar step as the test of these items.",
        "group_order": "Check that this is the order that you meant.",
        "textbook_errors": "Use robust errors if you doubt that.",
        "caveat": "Allow for this when you plan from the study.",
        "changed_scale": "Compare standardised values instead.",
        "not_standardized": "Read 'true' from the result, not from the population's text.",
    },
}
ADVICE = {code: (severity, step) for severity, steps in _STEPS.items() for code, step in steps.items()}
"""In the order in which warnings are listed."""
