"""The sizes at which one exact way to take a step becomes faster than another. No answer depends on them."""

MATMUL_CELLS = 50_000  # of a bucket's product, past which it is summed out as a product of matrices
CHUNK_CELLS = 1 << 20  # of a product, that are formed at a time
CHUNK_HISTOGRAMS = 1 << 15  # whose coefficients are formed at a time
CONVOLVED_PAIRS = 256  # of values in one row, past which a sum is convolved
FFT_SUMS = 1_500  # that a direct window of a convolution would settle before its peak, past which it takes an FFT
STRIDED_INDIVIDUALS = 100  # from which neighbouring histograms share their partial sums
CLIQUE_LOG_CELLS = 12.0  # of a uniform clique's joint table, below which it is as well to form it
ROUND_WORK = 1_000_000  # multiply-adds that take as long as one round of elimination on a small graph
IRREGULAR_BLOCKS = 24  # of a few rows each, from which a contraction tree is quicker than rounds
TREE_NODE_WORK = 50_000  # cells that take as long as Python does to plan and run a tree, for each node
TABULATED_STEP = 64  # cells of the cheapest step, past which small links become tables, whose order is searched
GATHERED_CELLS = 1 << 13  # of a table, past which its axes are moved by a list of places
ANNEALED_WORK = 120_000_000  # of a tree, past which annealing it repays the loading of numba
PIECED_NODES = 20_000  # past which a piece of the graph is planned first, to see whether it is hopeless
SEARCHED_NODES = 4_000  # up to which an order of elimination is searched one node at a time
GROUNDED_INDIVIDUALS = 30  # up to which a group that is too costly to count is grounded
JOINT_QUERY_CELLS = 3_000_000  # past which the groundings of a query are also planned one by one
DECIMAL_LOG_WEIGHTS = 2e8  # of all ln weights together, past which rounding could reach a tenth of the tolerance
