"""How often do motorists claim? A Poisson model of claims per policyholder."""

from pathlib import Path

import pandas as pd

import tildefit

data = pd.read_csv(Path(__file__).with_name("insurance.csv"))
model = tildefit.fit(
    "claims ~ F(district) + group + age + offset(log(holders))", data, family="poisson"
)
print(model.summary())

drivers = pd.DataFrame({"district": 4, "group": ">2l", "age": ["<25", ">35"], "holders": 1000})
print("\nExpected claims from 1,000 holders of large cars in major cities:")
print(drivers.assign(claims=model.predict(drivers).round(1)).to_string(index=False))
