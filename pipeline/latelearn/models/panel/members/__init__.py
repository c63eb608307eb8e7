"""The panel's members, by name. A new one is a subclass of `Member`, and a line here.

The order is that of their votes, which is part of the stored format. Add new members at the end.
"""

from latelearn.models.panel.members.bayes import Bayes
from latelearn.models.panel.members.boosted import Boosted
from latelearn.models.panel.members.discriminant import Discriminant
from latelearn.models.panel.members.forest import Forest
from latelearn.models.panel.members.linear import Linear
from latelearn.models.panel.members.neighbours import Neighbours
from latelearn.models.panel.members.network import Network
from latelearn.models.panel.members.sparse import Sparse
from latelearn.models.panel.members.wrapped import Wrapped
from latelearn.models.panel.part import Member

MEMBERS: dict[str, type[Member]] = {
    "linear": Linear,
    "network": Network,
    "bayes": Bayes,
    "neighbours": Neighbours,
    "forest": Forest,
    "sparse": Sparse,
    "boosted": Boosted,
    "discriminant": Discriminant,
    "skipe-rnn": Wrapped,
    "aux-net": Wrapped,
    "odl": Wrapped,
}
