# An instruction line comes first.
letters: "Choose the best option for this medical exam question.\nQuestion: {question}\n{options}\nAnswer:"
