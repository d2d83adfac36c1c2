"""Every marginal of a network by pyAgrum's junction tree, as JSON. Its arguments: the file, evidence, and threads."""

import json
import resource
import sys

import pyagrum

resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
network = pyagrum.loadBN(sys.argv[1])
engine = pyagrum.LazyPropagation(network)
if threads := int(sys.argv[3]):
    engine.setNumberOfThreads(threads)
evidence = json.loads(sys.argv[2])
engine.setEvidence({name: network.variable(name).labels().index(state) for name, state in evidence.items()})
engine.makeInference()
print(json.dumps({name: engine.posterior(name).tolist() for name in network.names()}))
