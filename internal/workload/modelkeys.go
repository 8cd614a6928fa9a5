package workload

import (
	"regexp"
	"slices"
)

// What configs call each figure, the more particular name first. Beside Hugging
// Face's names are those of DeepSeek's and OpenAI's reference code, Mistral's and
// Meta's params.json, torchtitan and Megatron.
var (
	expertsKeys = []string{
		"n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts", "num_moe_experts",
		"num_routed_experts", "moe_num_primary_experts",
	}
	topKKeys = []string{
		"num_experts_per_tok", "num_experts_per_token", "experts_per_token", "top_k_experts", "moe_top_k", "moe_topk",
		"moe_k", "n_activated_experts", "moe_router_topk", "num_selected_experts", "moe_num_active_primary_experts",
	}
	latentKeys = []string{"routed_expert_hidden_size", "moe_latent_size", "moe_hidden_size"}
	hiddenKeys = []string{"hidden_size", "d_model", "dim"}
	groupsKeys = []string{"n_group", "num_expert_group", "n_expert_groups", "num_expert_groups", "moe_router_num_groups"}
	chosenKeys = []string{
		"topk_group", "n_limited_groups", "num_limited_groups", "num_expert_groups_per_tok", "moe_router_group_topk",
	}
	zeroExpertsKeys = []string{"zero_expert_num"}

	// LongCat's num_hidden_layers counts each layer twice, so num_layers comes first.
	layersKeys = []string{"num_layers", "num_hidden_layers", "n_layers"}
	// These count the dense layers at the start.
	denseKeys = []string{
		"first_k_dense_replace", "n_dense_layers", "num_dense_layers", "num_dense_blocks", "dense_mlp_idx",
		"moe_layer_start_index",
	}
	// With a value of n, the first or the last of every n layers has experts.
	firstOfKeys = []string{"moe_layer_freq", "route_every_n"}
	lastOfKeys  = []string{"decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval", "moe_layer_frequency"}

	// Where multimodal models keep their language model, and others their experts.
	sectionKeys = []string{
		"text_config", "llm_config", "language_config", "thinker_config", "ffn_config", "moe", "moe_args",
	}
)

// knownKeys are all that are read and might be taken for routing.
var knownKeys = slices.Concat(
	expertsKeys, topKKeys, latentKeys, groupsKeys, chosenKeys, zeroExpertsKeys, denseKeys, firstOfKeys, lastOfKeys,
	sectionKeys, []string{
		"moe_layers", "moe_layers_enum", "moe_layer_end_index", "expert_layer_period", "expert_layer_offset",
	})

var (
	// routingKey matches the keys that may bear on where tokens go.
	routingKey = regexp.MustCompile(`expert|moe|rout|top_?k|group|sparse_step`)
	// harmlessKey matches those among them that are about weights, scores,
	// training, attention or sampling, and switches that other keys make plain.
	harmlessKey = regexp.MustCompile(`^(top_k|topk_method|n_groups|o_groups|layer_group_size|zero_expert_type|expert_selection_fn)$|` +
		`^(is|use|enable)_(moe|grouped)|moe_enabled|impl|use_token_choice|` +
		`(hidden|intermediate|inter|ffn)_(size|dim)|share|scal(e|ing)|norm|bias|dtype|fp32|_eps|swiglu|softcap|` +
		`score|scoring|sigmoid|softmax|_act$|activation|logits|weight|coef|loss|noise|jitter|dropout|` +
		`attn|attention|query|key_value|mamba|^index|^mtp_`)
)
