# The space belongs to the prompt, and the bare letter is scored.
letters: "Question: {question}\n{options}\nAnswer: "
continuation: "{mark}"
