"""Why a rank is stuck or wrong. Only `startup` is loaded before one of the others is needed."""
