"""How readings scatter about a trajectory. A family is a small class of the kernel's terms."""

from jmlib.model.families.base import Family
from jmlib.model.families.continuous import Beta, Gamma, Gaussian, Student
from jmlib.model.families.discrete import Bernoulli, Binomial, Cumulative, NegativeBinomial, Poisson

FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "t": Student,
    "bernoulli": Bernoulli,
    "binomial": Binomial,
    "poisson": Poisson,
    "negativebinomial": NegativeBinomial,
    "cumulative": Cumulative,
    "gamma": Gamma,
    "beta": Beta,
}
