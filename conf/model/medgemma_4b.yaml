# Vision-language, 4B parameters, run on text. Gated: it needs `hf auth login`.
defaults: [hf]
id: google/medgemma-4b-it
revision: 290cda5eeccbee130f987c4ad74a59ae6f196408
