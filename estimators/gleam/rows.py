"""The rows of the estimator's tables, which have a column for each cluster, kernel or region.

A table is one array because each argument adds to the cost of a call into compiled code. Tables
are stored, so these numbers never change.
"""

# A summary's clusters. SSE is the sum of squared deviations from the mean.
WEIGHT, MEAN, SSE = 0, 1, 2
# The clusters that a fit works on have this in place of SSE.
VARIANCE = 2
# Kernels have WEIGHT and these.
CENTRE, BANDWIDTH = 1, 2
# Boxes have WEIGHT, CENTRE and this.
HALF_WIDTH = 2
# A mixture's regions have these, around CENTRE.
LOG_WEIGHT, LOG_RADIUS = 0, 2
# The regions that a model reports have WEIGHT, CENTRE and these.
RADIUS, REGION_BANDWIDTH = 2, 3
