"""From a spec to a plan, with every name resolved under the caller's policy."""
