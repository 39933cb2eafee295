"""Wrappers around our environments, for PettingZoo and Gymnasium alike."""

from drmg.wrappers.adversarial import AdversarialKernel, GymAdversarialKernel
from drmg.wrappers.recording import GymRecorder, Recorder
from drmg.wrappers.shifted import GymShiftedKernel, ShiftedKernel

__all__ = ["AdversarialKernel", "GymAdversarialKernel", "GymRecorder", "GymShiftedKernel", "Recorder", "ShiftedKernel"]
