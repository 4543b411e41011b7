from .application import app as app
from .identity import Identity as Identity
from .oidc import Oidc as Oidc
