"""LoRA adapters on the query, key, value and output of each attention layer."""

import peft

from driftcache.features.hub import loading
from driftcache.learning.gradient.finetuned import FineTuned

_PROJECTIONS = r".*\.([qkvo]|query|key|value|(q|k|v|o|out|query|key|value)_(proj|lin)|attention\.output\.dense)"


class Lora(FineTuned):
    default_learning_rate = 5e-4

    def choose_trainable(self) -> None:
        tier = self.settings
        config = peft.LoraConfig(r=tier.rank, lora_alpha=tier.rank * tier.scaling, target_modules=_PROJECTIONS)
        with loading(tier.model):
            peft.inject_adapter_in_model(config, self.network)
        classifier = not self.network.config.is_encoder_decoder
        for name, parameter in self.network.named_parameters():
            on_top = classifier and not name.startswith(f"{self.network.base_model_prefix}.")
            parameter.requires_grad = on_top or "lora_" in name
