"""The deep methods are LightningModules, and each paper has a file of its own."""

from lightning_da.methods.aad import AaD
from lightning_da.methods.adabn import AdaBN
from lightning_da.methods.adaptsegnet import AdaptSegNet
from lightning_da.methods.adda import ADDA
from lightning_da.methods.adversarial_augmentation import AdversarialAugmentation
from lightning_da.methods.afn import AFN
from lightning_da.methods.bcdm import BCDM
from lightning_da.methods.cdan import CDAN
from lightning_da.methods.closed_form import ClosedForm
from lightning_da.methods.coda import CoDA
from lightning_da.methods.coral import CORAL
from lightning_da.methods.dacs import DACS
from lightning_da.methods.dan import DAN
from lightning_da.methods.dann import DANN
from lightning_da.methods.daregram import DAREGRAM
from lightning_da.methods.ddc import DDC
from lightning_da.methods.deepjdot import DeepJDOT
from lightning_da.methods.dsan import CMMD, DSAN
from lightning_da.methods.dsn import DSN
from lightning_da.methods.fda import FDA
from lightning_da.methods.fine_tune import FineTune
from lightning_da.methods.fixmatch import AdaMatch, FixMatch
from lightning_da.methods.hda import HDA
from lightning_da.methods.iwan import IWAN
from lightning_da.methods.jan import JAN
from lightning_da.methods.mada import MADA
from lightning_da.methods.mcc import MCC
from lightning_da.methods.mcd import MCD
from lightning_da.methods.mdd import MDD
from lightning_da.methods.mic import MIC
from lightning_da.methods.mixstyle import MixStyle
from lightning_da.methods.mstn import MSTN
from lightning_da.methods.multi_source import GroupDRO, MultiCORAL, MultiDANN
from lightning_da.methods.ovanet import OVANet
from lightning_da.methods.pada import PADA
from lightning_da.methods.randconv import RandConv
from lightning_da.methods.sar import SAR
from lightning_da.methods.shot import SHOT
from lightning_da.methods.source_only import ERM, SourceOnly
from lightning_da.methods.swd import SWD
from lightning_da.methods.tent import Tent
from lightning_da.methods.toalign import ToAlign
from lightning_da.methods.uan import UAN
from lightning_da.methods.vada import DIRTT, VADA
from lightning_da.methods.wdan import WDAN
from lightning_da.methods.wdgrl import WDGRL

__all__ = [
    "ADDA",
    "AFN",
    "BCDM",
    "CDAN",
    "CMMD",
    "CORAL",
    "DACS",
    "DAN",
    "DANN",
    "DAREGRAM",
    "DDC",
    "DIRTT",
    "DSAN",
    "DSN",
    "ERM",
    "FDA",
    "HDA",
    "IWAN",
    "JAN",
    "MADA",
    "MCC",
    "MCD",
    "MDD",
    "MIC",
    "MSTN",
    "PADA",
    "SAR",
    "SHOT",
    "SWD",
    "UAN",
    "VADA",
    "WDAN",
    "WDGRL",
    "AaD",
    "AdaBN",
    "AdaMatch",
    "AdaptSegNet",
    "AdversarialAugmentation",
    "ClosedForm",
    "CoDA",
    "DeepJDOT",
    "FineTune",
    "FixMatch",
    "GroupDRO",
    "MixStyle",
    "MultiCORAL",
    "MultiDANN",
    "OVANet",
    "RandConv",
    "SourceOnly",
    "Tent",
    "ToAlign",
]
