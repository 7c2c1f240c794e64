# A control: the options without their question. What it gets right, the options gave away.
control: true
letters: "{options}\nAnswer:"
cloze: "Answer:"
pair: "Answer: {option}"
