"""Terms as functions of the parameters, with their derivatives."""
