"""Stated limits. Each has a row in docs/limits.md, which says what happens past it."""

# Expressions. The limits on the text itself are in grammar/limits.py.
COPIED_PARTS = 300_000  # of expressions, made by putting all `let`s and computed data in their places

# Files
DATA_BYTES = 1_000_000_000  # of one data file; a workbook counts as unpacked
SHEET_CELLS = 25_000_000  # from A1 to the last filled row and column
IMPORTED_BYTES = 50_000_000  # of a file in another tool's format
NETWORK_CELLS = 10_000_000  # of all its tables together
IMPORTED_CELLS = 2_000_000  # the same, if they are to be printed
OCCURRENCE_CELLS = 500_000_000  # visited to tell whether its rows of zeros can occur

# Sets and tables
LARGEST_INTEGER = 10**15  # in a set; a float holds it, and its neighbours, exactly
DRAWN_CELLS = 20_000_000  # of a task's tables, over all the nodes of a Gauss rule, or the draws that check a plan
SHARED_CELLS = 4_000_000  # the same over random draws, of which a task then takes fewer
FEWEST_DRAWS = 100
SEARCHED_DRAWS = 400  # on which a plan with a limit on a chance, mean or tail is sought first
SIFTED_VALUES = 4_000_000  # of uncertain params over all the draws among which extreme ones are sought
SURVEY_DRAWS = 1_000  # of uncertain params, on which a survey is planned
SHARED_FIELD_CELLS = 2_000  # of elimination under one draw, past which a survey learns under each draw apart
SHARED_FIELD_PRVS = 12  # likewise: unknown ones that are told apart, under several uncertain numbers
QUICK_Z_WORK = 20_000_000  # cells for the Z of all the draws, past which a plan takes the chances of single PRVs
TINY_Z_WORK = 500_000  # the same where no Gauss rule serves; and for a survey whose plan cannot take those
SHARED_Z_WORK = 400_000_000  # the same, past which a plan or a survey cannot have the draws as a shared cause
FIELD_PARAMS = 40  # uncertain numbers that it can learn in that way
SENSITIVITY_SECONDS = 60.0  # after the plan is found, unless --time-limit or --draws says otherwise
SENSITIVITY_DRAWS = 1_000_000
SENSITIVITY_PARAMS = 200  # single numbers
RULE_NODES = 4_096  # of a Gauss rule over uncertain params
QUADRATURE_WORK = 60_000_000  # cells visited for the posterior of two numbers, unless --exact asks for it
QUADRATURE_NODES = 1_000_000  # of the grid for a posterior
POSTERIOR_SECONDS = 60.0  # of counted work, past which Markov chains are not run on, unless --time-limit says otherwise
UNCERTAIN_VALUES = 20_000  # of one uncertain param, over all its logvars
UNROLLED_TERMS = 2_000  # of an aggregate from which an uncertain or fitted param cannot be taken out
RANGE_VALUES = 1_000_001  # of one PRV or action, as in 0..10^6
TABLE_ARGUMENTS = 30
TABLE_CELLS = 20_000_000  # combinations of one table's arguments
ALL_TABLE_CELLS = 200_000_000  # of all the tables of a model
MATCHED_CELLS = 500_000_000  # combinations that the rows of one table match, added up over its rows

# Grounding
DISTINCT_INDIVIDUALS = 20_000_000  # of one domain, told apart one by one
GROUNDINGS = 20_000_000  # of one statement, after alike individuals are grouped; less past three logvars
ALIKE_GROUNDINGS = 10**250  # of one statement; floats count little further
FACTOR_CELLS = 60_000_000  # of one statement's tables, over all its groups
SHARED_MATRICES = 16  # groundings of a `prob` with one parent that count as one, where they share its table
RANGE_PLANS = 64  # under which a named distribution is judged, where actions bear on its parents
AGGREGATE_VALUES = 12_000_000  # that one aggregate can take
AGGREGATE_JOINTS = 3_000  # different pairs of value sets that one aggregate adds up

# Every method
WORKING_BYTES = 4_000_000_000  # that one method may hold, unless --memory-limit says otherwise
EDITOR_BYTES = 300_000_000  # that the language server may take to check a whole model
BARREN_GROUNDINGS = 1_000_000  # of a statement over several logvars, past which only those that are needed are made
BARREN_BYTES = 200_000_000  # that it may take to look for errors in what no task needs

# Exact inference
STEP_CELLS = 60_000_000  # held by one step of exact inference, for each WORKING_BYTES of memory
EXACT_WORK = 4_000_000_000  # cells visited by all its steps together
TREE_WORK = 2_500_000_000  # of those, by one contraction tree, unless --exact asks for more
HISTOGRAM_CELLS = 12_000_000  # of one counted group
FALLBACK_GROUNDINGS = 1_000_000  # that are added by grounding the groups that will not lift
DECIMAL_CELLS = 400_000  # that are computed in long decimals, where the rounding of floats would show
SWEPT_CAUSES = 10_000  # of positive findings, in a causal sweep
SWEPT_GATES = 400  # such findings
SWEEP_WORK = 12_000_000_000  # cells that it visits
CONDITIONED_GROUNDINGS = 100_000  # of a model that is evaluated at all the joint values of its random inputs
SUM_VALUES = 400_000  # of a queried `sum` whose distribution is listed exactly

# Estimates
PROPAGATION_WORK = 150_000_000  # cells visited by one run of belief propagation on groups
PROPAGATION_SWEEPS = 1_000  # of such a run
SAMPLED_GROUNDINGS = 300_000  # of alike individuals that are weighed, for Gibbs sampling
DRAWN_GROUNDINGS = 8_000_000  # of one whose worlds are drawn, where there is none
DRAWING_WORK = 30_000_000  # groundings visited by all the draws of one estimate
CHAINED_GROUNDINGS = 2_000_000  # of a model with hardly any alike individuals, on all of which Markov chains are run
CONSTRAINT_SUPPORTS = 20_000_000  # pairs of a hard constraint and a PRV that it reads, for Markov chains
MIXING_WORK = 400_000_000  # edges that Markov chains visit in the search for a gap between their draws
MINI_BUCKET_GROUNDINGS = 60_000  # of a model that is estimated by weighted mini-buckets
MINI_BUCKET_INPUT = 20_000_000  # cells of its tables, once it is ground
MINI_BUCKET_CELLS = 4_194_304  # of one mini-bucket: an i-bound of 22 bools
MINI_BUCKET_WORK = 2_400_000_000  # cells visited by the mini-buckets and their draws
ANNEALING_WORK = 1_000_000_000  # cells visited by annealed importance sampling

# The most probable world
SEARCHED_TABLES = 150_000  # of a ground model that becomes an integer programme, or is improved by blocks
SEARCHED_CELLS = 20_000_000  # of those tables
MAP_COLUMNS = 300_000  # of that programme
MAP_SECONDS = 15.0  # for HiGHS, unless --time-limit says otherwise
BLOCK_WORK = 800_000_000  # cells visited by all the passes that improve a world by blocks
UNASKED_Z_WORK = 800_000_000  # cells that an estimate of Z needs at least, beside a world that was searched for

# Decisions
SEARCH_SECONDS = 30.0  # for the best plan, unless --time-limit says otherwise
STALL_SECONDS = 3.0  # with no headway, after which that search ends, unless a flag says when it should
ALIKE_ACTIONS = 10**15  # groundings of one action that nothing tells apart; floats count no further
PLAN_CELLS = 40_000_000  # plans of one coupled part that are compared one by one
MEASURED_PLANS = 256  # under each of which inference works out an `expected` or `cvar` that is no term
PLAN_WORK = 200_000_000  # cells that inference visits to weigh all coupled plans, at the default time limit
QUICK_PLAN_WORK = 10_000_000  # as many as it visits at once, before any method is chosen
PLAN_BRANCHES = 2_000_000  # of the global actions, that cutset conditioning keeps open
TERM_ENTRIES = 30_000_000  # of a decision as a sum of terms
TERM_GROUNDINGS = 50_000  # members of groups that are told apart to make it one
TERM_SCENARIOS = 4_096  # joint values of the PRVs on which one term is conditioned
CVAR_SCENARIOS = 32_768  # the same for a `cvar`, which stays one gate however many there are
TAIL_POINTS = 1 << 22  # of the lattice that one total is likely to lie on
TAIL_VALUES = 1 << 16  # of a total that has no such lattice
SIMULATED_MEMBERS = 2_000  # of groups, who are told apart to simulate a decision
RELIA_ASSIGNMENTS = 5_000  # that are listed; of more, the best few are
RELIA_GROUPS = 10_000  # of actions, that ReLiA's walk visits
RELIA_CELLS = 40_000_000  # figures in all its steps from different states
POLICY_CELLS = 20_000_000  # of the tables of one action with `given`, or of one step of backward induction
UNIT_POLICIES = 64  # ways to fill one individual's tables, that are all weighed under a limit on a mean
POLICY_CANDIDATES = 300_000  # sequences of tables that backward induction carries, for all groups together
POLICY_NODES = 1_000_000  # groups of PRVs and actions that backward induction goes through
SCHEDULE_PLACES = 20_000  # PRVs and actions of one individual of each form, added up, for which schedules are priced
SCHEDULE_WIDTH = 200_000  # joint values of an individual's PRVs, actions and totals that matter in one period
SCHEDULE_CELLS = 60_000_000  # of the tables of all periods and individuals, from which they are priced
BANDIT_PLACES = 20_000  # PRVs and actions of one individual of each kind, and shared causes, for a queue's indices
BANDIT_CELLS = 100_000_000  # of the tables of all stages and individuals, from which those are found
QUEUE_GROUNDINGS = 6_000_000  # PRVs and actions of a model whose queue is simulated one by one
QUEUE_BOUND_CELLS = 20_000  # of the tables of a queue that does not fall apart, for which a bound is sought
QUEUE_LISTED_GROUNDINGS = 5_000  # PRVs and actions of a model with a queue, whose worlds are listed
QUEUE_LISTED_CELLS = 40_000_000  # of all the worlds that are listed, step by step, for an exact answer under a queue

# Surveys
SURVEY_SECONDS = 30.0  # of counted work to train and score named sampling policies, unless --time-limit says otherwise
DEFAULT_POLICY_SECONDS = 1.0  # likewise, to score the default policy alone
SURVEY_SITES = 1_000_000  # and as many PRVs to reconstruct
SURVEY_CREWS = 100
SURVEY_CELLS = 150_000_000  # held at once by the tables of an exact sampling policy
SURVEY_WORK = 4_000_000_000  # cells that it visits
MAP_WORK = 20_000_000  # edges that Markov chains visit for a map or a plan, unless they are slow to mix
VALUATION_CELLS = 8_000_000  # of the tables that value all the states of a survey at once
SOLVED_STATES = 20_000  # of a survey that has no such tables, so that each state is solved on its own
Q_TABLE_CELLS = 30_000_000  # states times sites, for tabular Q-learning

# Runs and results
MOST_SWEEP_POINTS = 100_000
MOST_EPISODES = 100_000_000
MOST_LISTED = 2_000_000  # alike individuals that a table of results lists one by one; more are written as ranges
SHEET_ROWS = 1_048_575  # of one table in a workbook, as Excel has it
MOST_WRITTEN = 20_000_000  # lines of one table of results


def working_bytes(memory_limit: float | None) -> float:
    """Under --memory-limit, which is in gigabytes, or else by default."""
    return WORKING_BYTES if memory_limit is None else memory_limit * 1e9
