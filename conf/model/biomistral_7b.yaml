# Causal, 7B parameters: Mistral, trained further on PubMed Central.
defaults: [hf]
id: BioMistral/BioMistral-7B
revision: 9a11e1ffa817c211cbb52ee1fb312dc6b61b40a5
