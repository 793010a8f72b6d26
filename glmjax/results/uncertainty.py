"""The sentences that say how a fit's standard errors were found."""

from glmjax.inference.covariance import Covariance, misspecified


def describe_errors(covariance: Covariance) -> str:
    sentences = []
    counts = " and ".join(f"{count:,}" for count in covariance.n_clusters)
    if covariance.description:
        df = f", with t on {covariance.df:,} df" if (covariance.pattern_df or 0) > 0 else ""
        sentences.append(f"Standard errors are {covariance.description}{df}.")
    elif covariance.corrected:
        sentences.append(
            f"Standard errors are clustered (CR{covariance.kind[-1]}, {counts} clusters), with t "
            "on Satterthwaite's df."
        )
    elif counts:
        how = " two ways, by Cameron, Gelbach and Miller's sum" * (len(covariance.n_clusters) == 2)
        fixest = covariance.kind == covariance.estimate.shared.clustered == "HC1"
        kind = covariance.kind + " as in fixest, without the effects nested in clusters" * fixest
        sentences.append(
            f"Standard errors are clustered{how} ({kind}, {counts} clusters), with t on "
            f"{covariance.df:,} df."
        )
    elif covariance.reason and covariance.estimate.on_boundary.size:
        sentences.append(
            f"The likelihood gives no intervals, because {covariance.reason}. Use the bootstrap."
        )
    elif covariance.robust:
        why = f", because {covariance.reason}" if covariance.reason else ""
        sentences.append(f"Standard errors are robust ({covariance.kind}){why}.")
    elif reason := misspecified(covariance.estimate):
        sentences.append(f"Standard errors are the model's, although {reason}.")
    if covariance.information != "expected":
        subject = "They" if sentences else "Standard errors"
        sentences.append(f"{subject} use the {covariance.information} information.")
    return " ".join(sentences)
