"""The recipe that the sentence encoder ships with."""

from harness.probe.flows.xnnpack_int8 import XnnpackInt8Dynamic


class Shipping(XnnpackInt8Dynamic):
    name = "shipping"

    def quantizer(self, case):
        quantizer = super().quantizer(case)
        # It would make floats of the numbers that transformers adds to indices.
        quantizer.transform_for_annotation = lambda model: model
        return quantizer
